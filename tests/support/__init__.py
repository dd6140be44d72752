"""What the tests of several components share. docs/contributing/testing.md describes the layout."""
