"""The compiled insides of the Rollup."""
