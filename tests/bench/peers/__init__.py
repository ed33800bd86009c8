"""What a capable user would write with other tools.

Each function imports only what it needs, and returns an accuracy or a count as proof of its work.
"""
