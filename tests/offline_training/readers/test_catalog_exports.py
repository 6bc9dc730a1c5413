"""Invented exports in the shapes that shop systems write."""

import pytest

from inference.catalog.products import catalog_of
from offline_training.readers.catalog_files import read_catalog
from streams.catalog.reader import CatalogReader
from streams.catalog_records import CatalogItem
from streams.errors import NextclickError

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Variant SKU,Variant Inventory Tracker,\
Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status
lamp,Lamp,"<p>One,
two</p>",Oy,Light,"brass, small",true,'007,shopify,0,deny,19.00,a.jpg,active
lamp,,,,,,,LAMP-L,shopify,3,deny,29.00,,
rug,Rug,,Oy,Floor,,true,RUG-1,shopify,0,deny,90.00,b.jpg,active
rug,,,,,,,,,,,,c.jpg,
vase,Vase,,Oy,Decor,,true,,shopify,5,deny,9.00,,draft
vase,,,,,,,,shopify,5,deny,9.00,,
mug,Mug,,Oy,Cups,,true,,shopify,0,continue,5.00,,active
card,Card,,Oy,Gifts,,true,,,0,deny,5.00,,active
"""
WOOCOMMERCE = r"""
ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Regular price,Categories,Tags,Parent
31,variable,lamp,Lamp,1,visible,1,,"Home > Light, Odds\, ends","brass, small",
32,variation,LAMP-L,Lamp - L,1,visible,1,29,,,id:31
33,variable,rug,Rug,-1,visible,1,,,,
34,variation,RUG-1,Rug - 1,1,visible,1,90,,,rug
35,simple,vase,Vase,1,hidden,1,9,,,
36,simple,mug,Mug,1,visible,backorder,5,,,
"""
MAGENTO = """\
sku,store_view_code,name,product_online,visibility,price,qty,is_in_stock,configurable_variations
LAMP-L,,Lamp-L,1,Not Visible Individually,29.0000,4,1,
lamp,,Lamp,1,"Catalog, Search",,0,1,"sku=LAMP-L,size=L"
lamp,de,Lampe,,,,,,
rug,,Rug,1,"Catalog, Search",90,3,0,
vase,,Vase,2,"Catalog, Search",9,3,1,
part,,Part,1,Not Visible Individually,1,3,1,
"""
GOOGLE_TSV = """\
id\ttitle\tavailability\tprice\titem_group_id\tproduct_type
LAMP-S\tLamp\tout_of_stock\t19.00 EUR\tlamp\tLight
LAMP-L\tLamp\tpreorder\t29.00 EUR\tlamp\tLight
rug\tRug\tout_of_stock\t90.00 EUR\t\tFloor
"""
ENTRIES = """
<{0}><g:id>LAMP-L</g:id><title><![CDATA[Lamp]]></title><g:availability>in_stock</g:availability>
<g:price>29.00 EUR</g:price><g:item_group_id>lamp</g:item_group_id></{0}>
<{0}><id>urn:2</id><g:id>rug</g:id><title>Rug</title><g:availability>out of stock</g:availability></{0}>
"""
G = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f'<?xml version="1.0"?><rss {G}><channel><title>Shop</title>{ENTRIES.format("item")}</channel></rss>'
ATOM = f'<feed xmlns="http://www.w3.org/2005/Atom" {G}>{ENTRIES.format("entry")}</feed>'
VARIANT_ROWS = (
    "product_id,sku,title,stock,price\nlamp,LAMP-L,Lamp,3,29\nlamp,LAMP-S,,0,19\nrug,RUG-1,Rug,0,90\n"
)
BLANK_SKU = "ID,Type,SKU,Name,In stock?\n31,simple,lamp,Brass lamp,1\n32,simple,,Wool rug,0\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *mapping, **more):
        (tmp_path / "items").write_text(text)
        return catalog_of(read_catalog(tmp_path / "items", CatalogReader(*mapping, **more)))

    return load


def on_sale(catalog):
    return {item.item_id for item in catalog.browse(100)}


@pytest.mark.parametrize(
    ("text", "others"),
    [
        *((SHOPIFY, {"mug", "card"}), (WOOCOMMERCE, {"mug"}), (MAGENTO, set())),
        *((text, set()) for text in (GOOGLE_TSV, RSS, ATOM, VARIANT_ROWS)),
    ],
    ids=["Shopify", "WooCommerce", "Magento", "Google TSV", "RSS", "Atom", "variant rows"],
)
def test_an_export_loads_as_it_is(load, text, others):
    catalog = load(text)
    assert on_sale(catalog) == {"lamp", *others}
    assert (catalog.item("lamp").title, catalog.item("lamp").attributes["price"]) == ("Lamp", 29)
    assert (catalog.item("rug").title, catalog.variants.product_of("LAMP-L")) == ("Rug", "lamp")


def test_labels_and_attributes_of_exports(load):
    lamp = (shopify := load(SHOPIFY)).item("lamp")
    assert (lamp.categories, lamp.tags) == (["Light"], ["brass", "small"])
    assert (lamp.attributes["brand"], lamp.attributes["image"]) == ("Oy", "a.jpg")
    assert shopify.variants.product_of("007") == "lamp"
    assert load(WOOCOMMERCE).item("lamp").categories == ["Home > Light", "Odds, ends"]


def test_a_blank_sku_needs_the_ids_column_named(load):
    with pytest.raises(NextclickError, match=r"line 3: item_id is missing.*field item_id="):
        load(BLANK_SKU)
    for catalog in (load(BLANK_SKU, {"item_id": "ID"}), load(BLANK_SKU, click_item="ID")):
        assert (on_sale(catalog), catalog.item("32").title) == ({"31"}, "Wool rug")
    with pytest.raises(NextclickError, match="no column or key 'Lager'"):
        load("id,title\na,Mug\n", {"available": "Lager"})


def test_float_ids_and_a_wrapped_list(load):
    assert on_sale(load("item_id,stock\n31.0,0\n32.0,5\n1.10,1\n")) == {"32", "1.10"}
    assert on_sale(load('{\n "count": 2, "products": [{"id": 31}, {"id": 32}]\n}')) == {"31", "32"}


def test_a_sku_that_is_another_products_id_is_not_taken_for_it(load):
    catalog = load("product_id,sku,stock\n1,2,1\n1,3,0\n2,4,0\n")
    assert on_sale(catalog) == {"1"}
    assert list(map(catalog.variants.product_of, "234")) == ["2", "1", "4"]


def test_rows_of_one_id_are_variants_if_their_sizes_differ(load):
    assert on_sale(load("id,size,stock\nhat,S,1\nhat,L,0\n")) == {"hat"}
    assert on_sale(load("id,size,stock\nhat,S,1\nhat,S,0\n")) == set()


def test_a_column_is_typed_only_if_all_its_values_are(load):
    catalog = load("id,size,weight,new,ean\na,42,1.5,TRUE,400\nb,XL,2,false,401\n")
    assert catalog.item("a").attributes == {"size": "42", "weight": 1.5, "new": True, "ean": "400"}


def test_an_unread_column_that_looks_like_an_availability_is_named(load, caplog):
    load("id,sold_out\na,true\n")
    assert "'sold_out' is not read" in caplog.text


def test_the_later_row_counts_beside_variants(load):
    catalog = load("id,size,stock\na,M,5\na,m,0\nb,S,1\nb,L,0\nc,S,1\nc,L,0\nc,S,0\n")
    assert (on_sale(catalog), set(catalog.variants.products.values())) == ({"b"}, {"b", "c"})


def test_a_sold_out_item_is_not_shown_for_a_group_with_its_id(load):
    for title in ("Tent", ""):
        assert on_sale(load(f"item_id,title,available,group_id\n7,{title},false,\n9,Stove,true,7\n")) == set()


def test_a_shops_parent_with_no_stock_follows_its_variants(load):
    assert "lamp" in on_sale(load(MAGENTO.replace(',,0,1,"sku', ',,0,,"sku')))
    assert "lamp" in on_sale(load(WOOCOMMERCE.replace("Lamp,1,visible,1", "Lamp,1,visible,0")))


def test_a_restocked_variant_brings_its_product_back(tmp_path):
    (tmp_path / "items").write_text(SHOPIFY)
    restocked = [CatalogItem("RUG-1", group_id="rug"), CatalogItem("vase#1", group_id="vase")]
    assert on_sale(catalog_of(read_catalog(tmp_path / "items") + restocked)) & {"rug", "vase"} == {"rug"}
