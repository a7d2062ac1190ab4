"""Payloads and files in, typed records out, and back."""
