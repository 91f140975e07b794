CALL system.rewrite_data_files(table => 'shop.users', strategy => 'sort', sort_order => 'id, valid_from');
CALL system.rewrite_data_files(table => 'shop.users__changes', strategy => 'sort', sort_order => 'id, _event_time');
CALL system.expire_snapshots(table => 'shop.users');
CALL system.expire_snapshots(table => 'shop.users__changes');
CALL system.remove_orphan_files(table => 'shop.users');
CALL system.remove_orphan_files(table => 'shop.users__changes');
