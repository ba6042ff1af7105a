"""One function for each command. Each takes a case, and returns a result that displays itself."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so that no command pays for another's libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
