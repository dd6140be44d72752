"""What the tests of several components share. docs/testing.md describes the layout."""
