"""Dashboard entry point. Start it with `streamlit run app.py` or `lshp app`."""

import streamlit as st
from starlette.middleware import Middleware

from lshp_app.app_layout import lifespan, render_app
from lshp_app.server.middleware import AllowedHostsMiddleware, ClientCookieMiddleware

# Pass a callable: given a script, Streamlit would build its own navigation from pages/ and skip
# this file if the server's first request is a deep link.
app = st.App(
    render_app,
    lifespan=lifespan,
    middleware=[Middleware(AllowedHostsMiddleware), Middleware(ClientCookieMiddleware)],
)
