"""Link models, all on one contract."""
