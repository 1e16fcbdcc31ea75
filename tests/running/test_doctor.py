from mlbench.engine.host import noise


def test_doctor_tries_backends_and_times_identical_contenders(user):
    printed = user.types("doctor", "numpy", "absent")
    (working,) = (line for line in printed.splitlines() if line.startswith("  numpy"))
    assert "output checked" in working
    assert "pip install no-such-framework" in printed
    assert "95% interval" in printed


def test_advice_follows_what_was_measured():
    quiet = list(noise.advice(noise.Noise(spread=0.01, busy=0, stolen=0)))
    noisy = list(noise.advice(noise.Noise(spread=0.3, busy=0.6, stolen=0.04)))
    assert noisy[2:] == quiet
    assert "60%" in noisy[0]
    assert "4.0%" in noisy[1]
