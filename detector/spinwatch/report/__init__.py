"""Show runs to people and to programs: a scan's report, the live view's templates, the overview and prices."""
