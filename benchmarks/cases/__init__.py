"""The programs and operations that are timed, grouped into suites."""
