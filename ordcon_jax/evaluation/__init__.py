"""From a data source to scores: experiments, cross-validation and measures."""
