import pytest

from support import data


def test_only_an_absent_data_folder_skips_a_test(tmp_path, monkeypatch):
    def outcome():
        with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="clips/car") as raised:
            data.shared("clips/car.csv")
        return raised.type

    monkeypatch.setenv("CI", "1")
    monkeypatch.setattr(data, "SHARED", tmp_path / "data")
    assert outcome() is pytest.skip.Exception
    data.SHARED.mkdir()
    assert outcome() is pytest.fail.Exception
