"""The tap in replay. It runs inside the build's process (the *host*), under the controller in `kreplay.replay`.

Starting a host:  process, agent, sandbox, seccomp_listener, host
Forking it:       fork_server, watchdog, fork_points, event_loops, saved_files
Playing a plan:   player (what seams see), playback, reporter, resume_points, coverage, debug
Order and time:   scheduler, turns, step_queue, sleepers
Recorded inputs:  step_records, reads, call_matching, deliveries

This package may import the standard library and `tap.core`.
"""
