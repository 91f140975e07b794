SELECT o.order_id, u.tier
FROM shop.orders o
LEFT JOIN shop.users u ON u.id = o.user_id AND u.valid_from <= o.placed_at AND u.valid_to > o.placed_at
WHERE o.valid_to > TIMESTAMP '9999-01-01 00:00:00Z';
