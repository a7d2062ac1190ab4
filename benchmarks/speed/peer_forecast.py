"""The forecast command's peer: mlforecast with LightGBM's defaults. Arguments: the file, the output."""

import sys

import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.target_transforms import LocalStandardScaler

history = pd.read_csv(sys.argv[1], parse_dates=["ts"])
history["ts"] = history["ts"].dt.tz_localize(None)  # times with a zone would slow it manyfold
model = MLForecast(
    LGBMRegressor(verbose=-1),
    freq="h",
    lags=[1, 2, 3, 24, 48, 168],
    date_features=["hour", "dayofweek"],
    target_transforms=[LocalStandardScaler()],
)
model.fit(history, id_col="cell", time_col="ts", target_col="value")
model.predict(24).to_csv(sys.argv[2], index=False)
