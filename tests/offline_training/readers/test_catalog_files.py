import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from offline_training.readers.catalog_files import read_catalog
from streams.catalog.reader import CatalogReader
from streams.catalog_records import CatalogItem
from streams.errors import NextclickError

ITEMS = [CatalogItem("007", True, "Tent, green", ["camping", "sale"]), CatalogItem("8", False, "Mug")]
change_of = CatalogReader().change


def without_attributes(items):
    return [replace(item, attributes={}) for item in items]


@pytest.mark.parametrize(
    "text",
    [
        'item_id,available,title,categories\n007,true,"Tent, green",camping|sale\n8,false,Mug,\n',
        "\ufeffStock list\r\n\r\nSKU;Name;Stock;Category\r\n"
        '007;Tent, green;12;"camping; sale"\r\n;;;\r\n8;Mug;0;\r\n',
        "id\ttitle\tAvailability\tgenres\n"
        "007\tTent, green\tIn stock\t['camping', 'sale']\n8\tMug\tout_of_stock\t\n",
        '{"item_id":"007","title":"Tent, green","categories":["camping","sale"]}\n\n'
        '{"id":8.0,"title":"Mug","available":false}',
        '[{"sku":"007","name":"Tent, green","category":"camping|sale"},\n'
        '{"sku":8,"name":"Mug","in_stock":"no"}]',
        '{\n "sku": "007", "name": "Tent, green", "category": "camping|sale"\n}\n'
        '{\n "sku": 8, "name": "Mug", "stock": 0\n}',
        "[Export]\nid::title::genres::stock\n007::Tent, green::camping|sale::1\n8::Mug::::0\n",
        'id ,title,category,stock,note\n007,"Tent," green,camping|sale,1,"[\n{""a"": 1}]"\n'
        "id ,title,category,stock,note\n8,Mug,,0,\n",
    ],
)
def test_a_catalogue_as_people_save_it(tmp_path, text):
    (tmp_path / "items").write_text(text, newline="")
    assert without_attributes(read_catalog(tmp_path / "items")) == ITEMS


def test_parquet(tmp_path):
    columns = {name: [getattr(item, name) for item in ITEMS] for name in CatalogItem.__struct_fields__[:5]}
    columns["updated"] = pa.array([1, 2], pa.timestamp("ns"))
    pq.write_table(pa.table(columns), tmp_path / "items")
    assert without_attributes(read_catalog(tmp_path / "items")) == ITEMS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item_id,available\na,true\nb,perhaps\n", "line 3: available is 'perhaps'"),
        ("item_id,title\n,Mug\n", "line 2: item_id is missing"),
        ("item_id,title,available\na,Tent, green,false\n", "line 2: the row has 4 columns"),
        ("item_id,title,available\na,Tent\n", "line 2: the row has 2 columns"),
        ('item_id,available,title\na,true,"Tent\nb,false,Mug\n', "line 2 opens a quote"),
        ("Item Code,Item Name\na b,c d\n", "call it item_id"),
        ('id\ttitle\tstock\na\t"Dusk\t1\nb\tRug\t0\nc\t12"\t1\n', "line 2 opens a quote"),
        ("id,title\n1.2E+15,Mug\n", "line 2: item_id is '1.2E.15', a number that has lost"),
        ("<rss><channel><item><id>a</id></item>", "the XML cannot be read"),
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><rss/>', "declares entities"),
        ("PK\3\4", "a zip archive or a spreadsheet"),
        ("what,title\na,Mug\n", "call it item_id"),
        ('{"item_id":"a"}\n{"item', "line 2: "),
    ],
)
def test_a_bad_row_refuses_the_file(tmp_path, text, message):
    (tmp_path / "items").write_text(text)
    with pytest.raises(NextclickError, match=message):
        read_catalog(tmp_path / "items")


def test_a_topics_record_may_leave_its_id_to_the_key_and_a_null_deletes():
    assert change_of(b"a", b'{"title":"Mug"}') == CatalogItem("a", title="Mug")
    gone = CatalogItem("a", available=False)
    assert change_of(b"a", None) == change_of(b'"a"', None) == gone
    assert (
        change_of(b"a", b'{"id":8,"available":false}') == change_of(b"a", b'{"payload":{"stock":0}}') == gone
    )
