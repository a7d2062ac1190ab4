"""Outlooks: what the coming hours hold together. The peak, the total, congestion and the quiet window.

Hourly intervals cannot answer these, since the hours' errors go together. So each question has a first
estimate, made from the published forecast alone (estimates.py), and the fleet learns how far such estimates
are off (calibration.py). outlooks.py joins the two, and calls.py scores the result against what came.

Tried, each for at most 3% of the Brier score or 0.02 of the quiet hours: a correction for each cell, a
readout over the forecast's shape, the peaks of the last weeks, and how often each hour was quiet in them.
"""
