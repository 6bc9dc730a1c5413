"""What shop systems call the fields and values of their catalogues. This module is data only.

Names and values are compared without case and punctuation. A dot leads into an object.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

# Beside an item's fields, a record may state these:
COUNT = "count"  # stock, read if nothing else states the availability
SKU = "sku"  # tells apart the rows of a file that share an id

BUILT_IN = {  # best first
    "item_id": "item_id product_id sku sku_id article_id movie_id content_id id item",
    "available": "available in_stock is_available availability stock",
    COUNT: "is_in_stock stock_status offers.availability stock_quantity stock_qty stock_level stock_count "
    "inventory_quantity inventory_count inventory quantity_available available_quantity qty "
    "variants.available variants.in_stock variants.availability variants.stock",
    "title": "title name product_name item_name headline product_title",
    "categories": "categories category category_code genres genre category_id section category.name",
    "tags": "tags tag keywords",
    "group_id": "group_id item_group_id parent_sku inProductGroupWithID isVariantOf.productGroupID",
    SKU: "variant_sku sku variant_id sku_id",
}

OPTIONS = (  # tell apart variants with no SKU
    *("size", "color", "colour", "variant", "variant_title", "option"),
    *("option1_value", "option2_value", "option3_value"),
)
OFFER_LISTS = ("offers", "variants")  # of such a list in a record, the first entry on sale is read

# These include the values of Google Merchant's `availability` and schema.org's ItemAvailability.
AVAILABLE = "true t yes y instock available preorder backorder onbackorder presale limitedavailability "
AVAILABLE += "onlineonly madetoorder buildtoorder availablefororder"
UNAVAILABLE = "false f no n outofstock soldout unavailable discontinued instoreonly reserved"

# Attributes that are kept first when an item has too many, with their other names.
MAIN_ATTRIBUTES = {
    "price": "offers.price offers.lowPrice variants.price",
    "sale_price": "",
    "currency": "offers.priceCurrency",
    "brand": "brand.name",
    "published": "datePublished",
    "image": "",
    "url": "",
}


_NONE: Mapping[str, str] = MappingProxyType({})


class Shop(NamedTuple):
    """One system's export."""

    signs: tuple[str, ...] = ()  # a record is of this system if it has all the keys of one of these
    fields: Mapping[str, str] = _NONE  # tried before the built-in names, but after them for id and stock
    attributes: Mapping[str, str] = _NONE  # keys that are stored under a usual name
    withdrawn: Mapping[str, str] = _NONE  # values of a key that take the item, and all its variants, off sale
    only_as_variant: Mapping[str, str] = _NONE  # values that take it off sale unless it is a variant
    sold_without_stock: Mapping[str, str] = _NONE  # values that keep it on sale at a stock of 0; - is a blank
    separators: str = "[|;]"  # between categories or tags
    id_prefix: str = ""  # guards an id against spreadsheets, and is no part of it
    variant_keys: str = ""  # a row that fills none of these only adds an image to its product
    translation_key: str = ""  # a row that fills it only overrides another row's texts
    row_id_key: str = ""  # `group_id` may refer to this key, as in id:31
    variants_key: str = ""  # lists the product's variants, as in sku=A,size=S|sku=B,size=L


_COMMAS = r"(?<!\\),"

GENERIC = Shop()
SHOPS = {
    "Shopify": Shop(
        signs=("handle variant_sku", "handle variant_price", "handle option1_value", "url_handle title"),
        fields={
            "item_id": "handle url_handle",
            "available": "variant_inventory_qty inventory_quantity",
            "categories": "type product_category",
        },
        attributes={
            "variant_price": "price",
            "vendor": "brand",
            "image_src": "image",
            "product_image_url": "image",
        },
        withdrawn={
            "status": "draft archived unlisted",
            "published": "false",
            "published_on_online_store": "false",
        },
        sold_without_stock={
            "variant_inventory_policy": "continue",
            "continue_selling_when_out_of_stock": "continue true",
            "variant_inventory_tracker": "-",
            "inventory_tracker": "-",
        },
        separators=_COMMAS,
        id_prefix="'",
        variant_keys="variant_sku sku variant_price price option1_value variant_inventory_qty "
        "inventory_quantity",
    ),
    "WooCommerce": Shop(
        signs=(
            "visibility_in_catalog",
            "id type sku name regular_price published",
            "id type sku name regular_price parent",
        ),
        fields={"group_id": "parent"},
        attributes={"regular_price": "price", "brands": "brand", "images": "image"},
        withdrawn={"published": "0 -1 2 false", "visibility_in_catalog": "hidden"},
        separators=_COMMAS,
        row_id_key="id",
    ),
    "Magento": Shop(
        signs=("sku product_online", "sku attribute_set_code"),
        attributes={"special_price": "sale_price", "base_image": "image", "manufacturer": "brand"},
        withdrawn={"product_online": "0 2"},
        only_as_variant={"visibility": "not_visible_individually"},
        separators=_COMMAS,
        translation_key="store_view_code",
        variants_key="configurable_variations",
    ),
    "Google Merchant": Shop(
        signs=(
            "id image_link",
            "id google_product_category",
            "id availability product_type",
            "id availability link",
        ),
        fields={"categories": "categories category product_type google_product_category"},
        attributes={"image_link": "image", "link": "url"},
    ),
}
