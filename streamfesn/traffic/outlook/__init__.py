"""Outlooks: what the coming hours hold together. The peak, the total, congestion and the quiet window.

Hourly intervals cannot answer these, since the hours' errors go together. So each question has a first
estimate, made from the published forecast (estimates.py) and, for the peak, from the cell's last weeks
(past_days.py). The fleet learns how far such estimates are off (calibration.py). outlooks.py joins the two,
and calls.py scores the result against what came.

Quiet windows gained at most 0.01 of their hours, at the same share held, from any of these: boosted trees or
a logistic readout over each hour's last weeks, hazards learned by the fleet, and trading length for risk.
"""
