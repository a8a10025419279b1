"""Why people clicked: click models, position bias, flip experiments, judgments and pairs."""
