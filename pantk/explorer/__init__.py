"""The explorer: HTML tables rendered in Python, and a front end that makes them interactive.

The notebook widget and the report share all of it. They differ only in the source of their scenes.
"""
