import pytest

from armpy import InputError
from armpy_cli.outputs.labels import read_labels


@pytest.fixture
def labels(tmp_path):
    def read(text, encoding="utf-8", offset=None):
        (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.txt", offset)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "cat\ncafé, au lait",
        "\ufeffcat\r\ncafé, au lait\r\n",
        "cat\rcafé, au lait\r",
        "\ncat \n\n\tcafé,\xa0au lait\n\n\n",
    ],
)
def test_reads_files_as_people_save_them(labels, text):
    assert labels(text).for_classes(2) == ("cat", "café, au lait")


def test_a_blank_line_may_stand_for_a_class(labels):
    assert labels("cat\n\ndog\n").for_classes(3) == ("cat", "", "dog")


@pytest.mark.parametrize("text", ["cat\n\ndog\nend\n", "\ncat\ndog\nend\n"])
def test_a_blank_line_and_a_footer_do_not_cancel_out(labels, text):
    with pytest.raises(InputError, match=r"--label-offset.*blank lines"):
        labels(text).for_outputs([3])
    assert labels(text, offset=0).for_classes(3)[2] == "dog"


IMAGENET = ("tench, Tinca tinca", *(f"class {number}" for number in range(1, 1000)))


@pytest.mark.parametrize("first", [(), ("background",), ("dummy",)])
def test_imagenet_fits_with_and_without_its_background(labels, first):
    found = labels("\n".join((*first, *IMAGENET)))
    assert found.for_classes(1000) == IMAGENET
    assert found.for_classes(1001) == (*(first or ["background"]), *IMAGENET)


def test_a_thousand_names_after_a_background_fit_a_thousand_classes(labels):
    names = ("Schleie", *IMAGENET[1:])
    assert labels("\n".join(("background", *names))).for_classes(1000) == names


@pytest.mark.parametrize("count", [1000, 1001])
@pytest.mark.parametrize("first", [(), ("background",)])
@pytest.mark.parametrize("names", [IMAGENET[:-1], (*IMAGENET, "end")], ids=["cut", "footer"])
def test_a_footer_or_a_lost_line_never_shifts_imagenet(labels, count, first, names):
    with pytest.raises(InputError, match="--label-offset"):
        labels("\n".join((*first, *names))).for_outputs([count])


@pytest.mark.parametrize(("lines", "count"), [(3, 2), (3, 4), (1001, 1000), (1000, 1001)])
def test_the_count_alone_shifts_nothing(labels, lines, count):
    assert labels("\n".join(map(str, range(lines)))).for_classes(count) is None


@pytest.mark.parametrize(
    ("offset", "names"), [(0, ("background", "cat")), (1, ("cat", "end")), (-1, ("", "background"))]
)
def test_the_offset_settles_a_doubt(labels, offset, names):
    text = "background\ncat\nend\n"
    assert labels(text).for_classes(2) is None
    assert labels(text, offset=offset).for_outputs([128, 2]) == {2: names}


def test_names_a_wrong_encoding(labels):
    with pytest.raises(InputError, match="save them as UTF-8"):
        labels("cat\ndog\n", "utf-16")
