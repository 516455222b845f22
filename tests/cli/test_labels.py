import pytest

from armpy import InputError
from armpy_cli.labels import read_labels


@pytest.fixture
def labels(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "cat\ncafé, au lait",
        "\ufeffcat\r\ncafé, au lait\r\n",
        "cat\rcafé, au lait\r",
        "\ncat \n\n\tcafé,\xa0au lait\n\n\n",
        "__background__\ncat\ncafé, au lait\n",
    ],
)
def test_reads_files_as_people_save_them(labels, text):
    assert labels(text).for_classes(2) == ("cat", "café, au lait")


def test_a_blank_line_may_stand_for_a_class(labels):
    assert labels("cat\n\ndog\n").for_classes(3) == ("cat", "", "dog")


def test_imagenet_fits_with_and_without_its_background(labels):
    names = tuple(f"class {number}" for number in range(1000))
    assert labels("\n".join(("dummy", *names))).for_classes(1000) == names
    assert labels("\n".join(names)).for_classes(1001) == ("background", *names)


@pytest.mark.parametrize("count", [2, 4])
def test_other_counts_do_not_fit(labels, count):
    assert labels("cat\ndog\nother\n").for_classes(count) is None


def test_names_a_wrong_encoding(labels):
    with pytest.raises(InputError, match="save them as UTF-8"):
        labels("cat\ndog\n", "utf-16")
