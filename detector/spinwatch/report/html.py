TRAIL_CHARS = 300


class HtmlReport:
    pass
