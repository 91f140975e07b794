SELECT * FROM shop.users WHERE valid_to > now();
