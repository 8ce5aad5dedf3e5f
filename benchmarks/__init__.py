"""Times orch beside its peers. README.md has the method."""
