from streams.erasure.file_copy import ErasureCopy
from streams.erasure.ledger import entry_of, parse_entries
from streams.storage.files import Storage
from streams.storage.ownership import Identity


def test_files_of_format_1_are_read_for_training_but_never_adopted_or_merged_by_an_installation(tmp_path):
    storage, records = Storage(str(tmp_path), "models"), [entry_of(f"u{n}", 5) for n in range(60)]
    unsigned, own = records[:20], records[20:]
    for key, _ in unsigned:  # perhaps by another shop that shares the store
        storage.write(f"erasures/{key.decode()}", b'{"format": 1, "cutoff_ms": 5}')

    copy = ErasureCopy(storage, "erasures", Identity("b.", "b.nextclick", ("b.clicks",)))
    assert copy.read() == {}
    for record in own:  # enough to merge files
        copy.write(parse_entries([record]))

    assert copy.read() == parse_entries(own)
    assert all((tmp_path / "erasures" / key.decode()).exists() for key, _ in unsigned)
    assert ErasureCopy(storage, "erasures").read() == parse_entries(records)
