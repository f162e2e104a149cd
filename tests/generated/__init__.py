"""Property tests on generated calls. docs/architecture.md describes the files."""
