"""The window. It draws a session and passes the operator's actions on; all slow work is on other threads."""
