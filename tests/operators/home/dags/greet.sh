echo "hello {{ ds }}"
