"""`rollpack bench games`: hold'em beside OpenSpiel, and tree search beside mctx."""
