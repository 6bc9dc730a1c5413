"""The usual names of event types, by role. Case and ASCII punctuation do not matter.

They are those of Segment, GA4, Amplitude, Snowplow, Matomo and Amazon Personalize, and the common words.
"""

USUAL_NAMES = {
    "like": (
        *("like", "fav", "favorite", "favourite", "bookmark", "wishlist", "share"),
        *("Product Added to Wishlist", "Product Shared"),  # Segment
        "add_to_wishlist",  # GA4
    ),
    "cart": (
        *("cart", "carts", "add", "add_to_cart", "added_to_cart", "cart_add", "add_to_basket", "add_to_bag"),
        *("Product Added", "Added Product", "Product Added to Cart", "Wishlist Product Added to Cart"),
        *("addEcommerceItem", "trackEcommerceCartUpdate"),  # Matomo
    ),
    "purchase": (
        *("purchase", "purchased", "buy", "order", "orders", "order_placed", "placed_order"),
        *("Order Completed", "Completed Order", "Product Purchased", "Checkout Completed"),
        *("ecommerce_purchase", "in_app_purchase"),  # GA4
        *("revenue_amount", "[Amplitude] Revenue", "Complete Purchase"),  # Amplitude
        *("transaction", "transaction_item"),  # Snowplow
        *("trackEcommerceOrder", "ecommerceOrder"),  # Matomo
    ),
    "search": (
        "search",
        "Products Searched",  # Segment
        "view_search_results",  # GA4
        *("site_search", "trackSiteSearch"),  # Snowplow and Matomo
    ),
    "negative": (
        *("remove", "remove_from_cart", "removed_from_cart", "cart_remove", "remove_from_wishlist"),
        *("refund", "refunded", "return", "returned", "unlike", "unfavorite", "unfavourite"),
        *("Product Removed", "Removed Product", "Product Removed from Cart", "Product Removed from Wishlist"),
        *("Order Refunded", "Refunded Order", "Order Cancelled", "Order Canceled", "Product Returned"),
        "trns_error",  # Snowplow
        *("removeEcommerceItem", "clearEcommerceCart"),  # Matomo
    ),
    "dislike": ("dislike", "disliked", "Product Disliked", "thumbs_down", "not_interested"),
    "impression": (
        *("impression", "impressions", "product_impression", "item_impression"),
        *("Product List Viewed", "Product List Filtered", "Promotion Viewed", "Viewed Product Category"),
        *("view_item_list", "view_promotion"),  # GA4
        *("list_view", "promo_view", "ad_impression"),  # Snowplow
        *("trackContentImpression", "content_impression"),  # Matomo
        "ranking",  # Metarank
    ),
    "identify": ("identify", "alias", "login", "logged_in", "sign_in", "Signed In", "sign_up", "Signed Up"),
}

# A tracker's other calls. With an item or a query they are views, and without they are ignored.
IGNORED_WITHOUT_ITEM = (
    # Segment
    *("page", "screen", "group", "Signed Out", "logout", "Promotion Clicked", "Cart Viewed", "Cart Shared"),
    *("Checkout Started", "Checkout Step Viewed", "Checkout Step Completed", "Payment Info Entered"),
    *("Order Updated", "Coupon Entered", "Coupon Applied", "Coupon Denied", "Coupon Removed"),
    *("Application Installed", "Application Opened", "Application Updated", "Application Backgrounded"),
    # GA4
    *("page_view", "screen_view", "session_start", "first_visit", "first_open", "user_engagement", "scroll"),
    *("form_start", "form_submit", "file_download", "app_update", "app_remove", "os_update", "generate_lead"),
    *("view_cart", "begin_checkout", "add_shipping_info", "add_payment_info", "select_promotion"),
    *("select_content", "video_start", "video_progress", "video_complete"),
    # Amplitude
    *("session_end", "$groupidentify", "Page Viewed", "Screen Viewed"),
    *("[Amplitude] Page Viewed", "[Amplitude] Screen Viewed", "[Amplitude] Element Clicked"),
    *("[Amplitude] Element Changed", "[Amplitude] Form Started", "[Amplitude] Form Submitted"),
    *("[Amplitude] Start Session", "[Amplitude] End Session", "[Amplitude] File Downloaded"),
    *("[Amplitude] Application Opened", "[Amplitude] Application Backgrounded"),
    # Snowplow
    *("page_ping", "link_click", "checkout_step", "promo_click", "screen_end", "web_vitals"),
    *("focus_form", "change_form", "submit_form", "application_foreground", "application_background"),
    # Matomo
    *("trackPageView", "trackGoal", "goal", "outlink", "ecommerceAbandonedCart"),
    "row_changed",  # what a database's change record becomes if it is no new click
)
