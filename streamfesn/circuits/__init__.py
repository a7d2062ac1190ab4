"""The fault classifier: capture checks, features and novelty."""
