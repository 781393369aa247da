FROM busybox
COPY . /site
USER 1000
CMD ["sh", "-c", "trap exit TERM; httpd -f -v -p 8080 -h /site & wait"]
