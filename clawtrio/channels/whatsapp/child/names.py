"""What we use of neonize. It is checked before connecting, since any newer release may be installed.

Without the check, a missing field would show only once a message had been taken from WhatsApp, and lost.
"""

import importlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

# By module. A function is followed by the arguments that we pass by name.
_NAMES = {
    "neonize": """
        NewClient(props) NewClient._NewClient__onLoginStatus NewClient.connect NewClient.disconnect
        NewClient.is_connected NewClient.is_logged_in NewClient.PairPhone(client_type) NewClient.logout
        NewClient.get_me NewClient.get_pn_from_lid NewClient.get_group_info NewClient.send_presence
        NewClient.send_message NewClient.send_chat_presence NewClient.build_reaction NewClient.upload
        NewClient.mark_read(chat,sender,receipt) NewClient.decrypt_poll_vote Event.qr
    """,
    "neonize.events": """
        MessageEv ConnectedEv DisconnectedEv KeepAliveTimeoutEv UndecryptableMessageEv LoggedOutEv
        StreamReplacedEv ClientOutdatedEv TemporaryBanEv.TempBanReason ConnectFailureEv
        UndecryptableMessageEv.DECRYPT_FAIL_HIDE
    """,
    "neonize.exc": "NeonizeError",
    "neonize.utils.jid": "build_jid Jid2String JIDToNonAD",
    "neonize.utils.enum": """
        ClientType.FIREFOX Presence.AVAILABLE Presence.UNAVAILABLE ReceiptType.READ
        ChatPresence.CHAT_PRESENCE_COMPOSING ChatPresenceMedia.CHAT_PRESENCE_MEDIA_TEXT
        MediaType.MediaImage MediaType.MediaAudio MediaType.MediaVideo MediaType.MediaDocument
    """,
    "neonize.proto.waE2E.WAWebProtobufsE2E_pb2": """
        ProtocolMessage.MESSAGE_EDIT SecretEncryptedMessage.MESSAGE_EDIT MessageAssociation.MEDIA_ALBUM
        MessageAssociation.HD_IMAGE_DUAL_UPLOAD MessageAssociation.HD_VIDEO_DUAL_UPLOAD
        MessageAssociation.HEVC_VIDEO_DUAL_UPLOAD MessageAssociation.MOTION_PHOTO
    """,
    "neonize.proto.waCompanionReg.WAWebProtobufsCompanionReg_pb2": "DeviceProps.FIREFOX",
}
# By module, the fields of its protobuf messages.
_FIELDS = {
    "neonize.proto.Neonize_pb2": """
        Message.Message Message.IsEdit Message.SourceWebMsg Message.UnavailableRequestID
        Message.Info.ID Message.Info.Pushname Message.Info.Timestamp Message.Info.MessageSource
        MessageSource.Chat MessageSource.Sender MessageSource.SenderAlt MessageSource.RecipientAlt
        MessageSource.IsFromMe JID.User JID.Server JID.Device Device.JID Device.LID SendResponse.ID
        GroupInfo.GroupName.Name KeepAliveTimeout.ErrorCount ConnectFailure.Message TemporaryBan.Code
        TemporaryBan.Expire UploadResponse.url UploadResponse.DirectPath UploadResponse.MediaKey
        UploadResponse.FileEncSHA256 UploadResponse.FileSHA256 UploadResponse.FileLength
        UndecryptableMessage.Info UndecryptableMessage.IsUnavailable UndecryptableMessage.DecryptFailMode
    """,
    "neonize.proto.waE2E.WAWebProtobufsE2E_pb2": """
        Message.conversation Message.extendedTextMessage.text Message.extendedTextMessage.contextInfo
        Message.imageMessage.directPath Message.audioMessage.mediaKey Message.videoMessage.fileSHA256
        Message.documentMessage.fileLength Message.deviceSentMessage Message.ephemeralMessage
        Message.documentWithCaptionMessage Message.groupMentionedMessage Message.viewOnceMessage
        Message.viewOnceMessageV2 Message.viewOnceMessageV2Extension Message.associatedChildMessage
        ContextInfo.stanzaID ContextInfo.participant ContextInfo.quotedMessage ContextInfo.mentionedJID
        ContextInfo.expiration ContextInfo.isForwarded Message.editedMessage Message.pollCreationMessageV4
        Message.messageContextInfo.messageSecret Message.messageContextInfo.messageAssociation
        MessageAssociation.associationType MessageAssociation.parentMessageKey.ID
        Message.reactionMessage.key Message.reactionMessage.text Message.protocolMessage.type
        Message.protocolMessage.key Message.protocolMessage.editedMessage Message.secretEncryptedMessage
        SecretEncryptedMessage.secretEncType SecretEncryptedMessage.targetMessageKey
        SecretEncryptedMessage.encIV SecretEncryptedMessage.encPayload PollVoteMessage.selectedOptions
        Message.pollUpdateMessage.pollCreationMessageKey Message.pollCreationMessage.selectableOptionsCount
        Message.placeholderMessage
    """,
}


def missing_names() -> Iterator[str]:
    for table, has in ((_NAMES, _has_name), (_FIELDS, _has_field)):
        for module, names in table.items():
            try:
                loaded = importlib.import_module(module)
            except ImportError:
                yield module
            else:
                yield from (name for name in names.split() if not has(loaded, name))


def _has_name(module: object, name: str) -> bool:
    path, _, keywords = name.removesuffix(")").partition("(")
    with suppress(AttributeError, TypeError):
        found: Any = reduce(getattr, path.split("."), module)
        if keywords:
            inspect.signature(found).bind_partial(**dict.fromkeys(keywords.split(",")))
        return True
    return False


def _has_field(module: object, name: str) -> bool:
    message, *fields = name.split(".")
    with suppress(AttributeError):
        reduce(getattr, fields, getattr(module, message)())
        return True
    return False
