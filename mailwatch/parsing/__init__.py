"""Turns the bytes of a mail into text and files. It uses no network and no database.

`message.parse` is the entry point. It calls `headers` and `body`, and `body` calls `containers`.
"""
