"""Talks to mail servers.

`connecting.open_session` is the entry point. It returns a `session.Session`, which `imap` and
`pop3` implement.
"""
