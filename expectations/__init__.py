"""Great Expectations suites and the one adapter that runs them."""
