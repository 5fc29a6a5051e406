"""Components shared by all predictors: queries, sparse scores, ranking and forecasts."""
