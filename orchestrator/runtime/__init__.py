"""What happens inside a child process: import a file, run a try, a callback or a trigger."""
