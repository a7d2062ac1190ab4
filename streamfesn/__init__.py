"""Streaming traffic forecasts and circuit fault labels, with echo state networks."""
