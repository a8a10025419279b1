<?xml version="1.0" encoding="UTF-8"?>
<OpenSearchDescription xmlns="http://a9.com/-/spec/opensearch/1.1/">
  <ShortName>clickwise</ShortName>
  <Description>Search that learns from your clicks</Description>
  <InputEncoding>UTF-8</InputEncoding>
  <Image type="image/svg+xml" width="16" height="16">{{ base }}/icon.svg</Image>
  <Url type="text/html" method="get" template="{{ base }}/?q={searchTerms}"/>
</OpenSearchDescription>
