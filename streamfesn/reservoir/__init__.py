"""The mathematics: reservoirs, fuzzy rules, the FESN and recursive least squares."""
