from support.opencl_processes import ADD_ONE, run_python


def test_a_missing_linker_is_an_error(pocl):
    assert "install binutils" in run_python("armpy.get_backend('GpuAcc')", PATH="")


def test_a_failed_allocation_is_an_error_that_spares_the_next_load(pocl):
    code = """
import resource
add_one()
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
try:
    add_one(2**25)
except armpy.DeviceError as error:
    print(error)
add_one()"""
    _, error, after = run_python(ADD_ONE + code).splitlines()
    assert "failed to allocate" in error
    assert after == "[2. 3.]"
