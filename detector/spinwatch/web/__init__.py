"""The live view: the pages and the JSON API through which people see runs and act on them.

`app.py` is the WSGI application, and lists every route. `actions.py`, `client.py` and `protocol.py` also serve guards,
so `import spinwatch` loads them, and they must not import Werkzeug.
"""
