from kreplay.tap.replay import cpu_clock


def test_real_time_counts_as_cpu_time_only_briefly(monkeypatch):
    monkeypatch.setattr(cpu_clock, "monotonic", iter([100, 100.0005, 160, 160.0001]).__next__)
    monkeypatch.setattr(cpu_clock, "process_time", iter([2.0, 2.5, 0.0]).__next__)
    clock = cpu_clock.CpuClock()
    assert [round(clock.read(), 6) for _ in range(3)] == [2.0, 2.0005, 2.5]
    clock.after_fork()
    assert clock.read() == 0
