import os

import pytest

import weft


@pytest.fixture(params=os.environ.get("WEFT_TEST_DEVICES", "cpu opencl:0").split())
def device(request):
    try:
        return weft.Device(request.param)
    except weft.errors.DeviceError as error:
        pytest.skip(str(error))
