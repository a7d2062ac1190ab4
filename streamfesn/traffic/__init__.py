"""The fleet forecaster: calendar, profiles, readouts, intervals and alerts."""
