import pytest

from inference.catalog.terms import item_terms, word_terms
from streams.catalog_records import CatalogItem
from streams.signals.searches import search_key


@pytest.mark.parametrize(
    ("query", "title", "other"),
    [
        ("creme", "Crème brûlée dish", "Cream jug"),
        ("SMØRREBRØD", "Smorrebrod board", "Bread board"),
        ("连衣裙", "夏季红色连衣裙女", "男士衬衫"),
        ("茶", "有机绿茶礼盒", "咖啡豆"),
        ("ﾊﾞｯｸﾞ", "赤いレザーバッグ", "ハックルベリー"),
        ("iphone 手机壳", "苹果iPhone手机壳", "充电器"),
        ("йод", "Йод", "иод"),
    ],
)
def test_a_title_has_every_term_of_a_search_for_it(query, title, other):
    terms = set(word_terms(query))
    assert terms <= set(item_terms(CatalogItem("a", title=title)))
    assert not terms & set(item_terms(CatalogItem("b", title=other)))


def test_accents_make_no_other_search():
    assert search_key("Crème pot") == search_key("pot creme") != search_key("pot crime")
