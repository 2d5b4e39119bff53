"""The `rollpack` command. Its flags are public; these modules are not."""
