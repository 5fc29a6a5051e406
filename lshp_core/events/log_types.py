"""Log types. Each type other than EVENTS changes the definition of an event or a session."""

EVENTS, WEB, CASES, BASKETS = LOG_TYPES = ("events", "web", "cases", "baskets")
