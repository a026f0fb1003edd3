"""Ask and teach: typed questions, streams, memory, and the requests that wait for an answer."""
