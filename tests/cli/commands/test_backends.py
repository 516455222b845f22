import armpy


def test_lists_every_device(command, backend):
    result = command("backends")
    assert result.code == 0
    assert f"{backend}: runs on" in result.out
    assert all(device in result.out for device in armpy.get_backend(backend).list_devices())


def test_says_why_a_backend_is_missing(command):
    @armpy.register_backend
    class Absent(armpy.TableBackend):
        id = "Absent"

        def __init__(self):
            raise armpy.BackendError("no driver; install 'absent[driver]'")

    try:
        result = command("backends")
    finally:
        armpy.unregister_backend("Absent")
    assert result.code == 0
    assert "Absent: unavailable\n  no driver; install 'absent[driver]'" in result.out
